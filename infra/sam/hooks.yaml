AWSTemplateFormatVersion: "2010-09-09"
Description: node-usher's lifecycle hooks on one Auto Scaling group. Deploy one such stack for each group.

Parameters:
  UsherStack:
    Description: The name of the stack made from template.yaml. It must not be a dry run, and its LifecycleHooks must hold usher-*
    Type: String
  Group:
    Description: The Auto Scaling group's name
    Type: String
  Launch:
    Description: Also hold new instances until their nodes are fit for pods
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]

Conditions:
  HoldsLaunches: !Equals [!Ref Launch, "true"]

Resources:
  # By name, since a launch template can tag the instances of a group that has no cluster tag itself.
  Policy:
    Type: AWS::IAM::RolePolicy
    Properties:
      RoleName: !ImportValue {"Fn::Sub": "${UsherStack}-hook-role"}
      PolicyName: !Ref AWS::StackName
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["autoscaling:CompleteLifecycleAction", "autoscaling:RecordLifecycleActionHeartbeat"]
            Resource: !Sub arn:${AWS::Partition}:autoscaling:${AWS::Region}:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/${Group}

  # If node-usher is down, the group goes on after five minutes.
  TerminateHook:
    Type: AWS::AutoScaling::LifecycleHook
    DependsOn: Policy
    Properties:
      AutoScalingGroupName: !Ref Group
      LifecycleHookName: usher-terminate
      LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
      DefaultResult: CONTINUE
      HeartbeatTimeout: 300
  LaunchHook:
    Type: AWS::AutoScaling::LifecycleHook
    Condition: HoldsLaunches
    DependsOn: Policy
    Properties:
      AutoScalingGroupName: !Ref Group
      LifecycleHookName: usher-launch
      LifecycleTransition: autoscaling:EC2_INSTANCE_LAUNCHING
      DefaultResult: CONTINUE
      HeartbeatTimeout: 300
