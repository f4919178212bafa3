"""Classic Load Balancers, which have an API and rate limits of their own."""

from bed.aws.ec2 import Ec2
from bed.aws.elb import ARN, TargetGroup
from bed.aws.listing import at_most
from bed.aws.wire import tag_list
from bed.aws.world import Operations, World
from bed.faults import ApiError
from bed.names import Json

# The state and the description of an instance, by what a target group would say of it.
STATES = {
    "healthy": ("InService", "N/A"),
    "draining": ("InService", "Instance deregistration currently in progress."),
    "initial": ("OutOfService", "Instance registration is still in progress."),
    "unhealthy": ("OutOfService", "Instance has failed at least the UnhealthyThreshold"),
    "absent": ("OutOfService", "Instance is not currently registered with the LoadBalancer."),
}


class ClassicBalancer(TargetGroup):
    """Its instances have one port, and its delay is the time that their connections last."""

    def __init__(self, world: World, name: str, delay: int, tags: dict[str, str]) -> None:
        super().__init__(world, name, 80, delay, tags, "instance")
        self.arn = f"{ARN}:loadbalancer/{name}"

    def members(self) -> dict[str, str]:
        return {instance: state for (instance, _), state in self.targets().items()}

    def registered(self) -> list[str]:
        """AWS does not promise to list an instance that drains, so the bed does not."""
        return [instance for instance, state in self.members().items() if state != "draining"]


class Classic:
    def __init__(self, world: World, ec2: Ec2) -> None:
        self.balancers: dict[str, ClassicBalancer] = {}
        self._world, self._ec2 = world, ec2
        self.operations: Operations = {
            "elasticloadbalancing:DeregisterInstancesFromLoadBalancer": self._deregister,
            "elasticloadbalancing:DescribeInstanceHealth": self._describe_health,
            "elasticloadbalancing:DescribeLoadBalancers": self._describe,
            "elasticloadbalancing:DescribeTags": self._describe_tags,
            "elasticloadbalancing:RegisterInstancesWithLoadBalancer": self._register,
        }

    def _balancer(self, name: str) -> ClassicBalancer:
        if name not in self.balancers:
            raise ApiError("LoadBalancerNotFound", f"There is no ACTIVE Load Balancer '{name}'")
        return self.balancers[name]

    def _named(self, request: Json) -> tuple[ClassicBalancer, list[str]]:
        named = [each["InstanceId"] for each in request.get("Instances", [])]
        return self._balancer(request["LoadBalancerName"]), named

    def _describe(self, request: Json) -> Json:
        size, everything = request.get("PageSize", 400), list(self.balancers.values())
        page, marker = self._world.pages.take(lambda: everything, size, request.get("Marker"))
        described = [
            {
                "LoadBalancerName": each.name,
                "VPCId": each.vpc,
                "Instances": [{"InstanceId": instance} for instance in each.registered()],
            }
            for each in page
        ]
        return {"LoadBalancerDescriptions": described, "NextMarker": marker}

    def _describe_tags(self, request: Json) -> Json:
        names = at_most(20, "LoadBalancerNames", request["LoadBalancerNames"])
        tags = [{"LoadBalancerName": it, "Tags": tag_list(self._balancer(it).tags)} for it in names]
        return {"TagDescriptions": tags}

    def _describe_health(self, request: Json) -> Json:
        balancer, named = self._named(request)
        members, described = balancer.members(), []
        for instance in named or balancer.registered():
            if self._ec2.instances[instance].state != "terminated":
                state, words = STATES[members.get(instance, "absent")]
                described.append({"InstanceId": instance, "State": state, "Description": words})
        return {"InstanceStates": described}

    def _deregister(self, request: Json) -> Json:
        balancer, named = self._named(request)
        for instance in named:
            balancer.remove(instance, balancer.port)
        return {}

    def _register(self, request: Json) -> Json:
        balancer, named = self._named(request)
        if any(self._ec2.instances[instance].state != "running" for instance in named):
            raise ApiError("InvalidInstance", "The instance is not in a running state")
        for instance in named:
            balancer.add(instance, balancer.port, "healthy")
        return {}
