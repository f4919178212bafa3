# One role, since every function runs the same pass, and any of them may have to finish it.
resource "aws_iam_role" "functions" {
  name = local.global_name
  tags = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "functions" {
  name   = "features"
  role   = aws_iam_role.functions.name
  policy = jsonencode({ Version = "2012-10-17", Statement = module.needs.statements })
}

locals {
  interface_actions = [
    "ec2:AssignPrivateIpAddresses",
    "ec2:CreateNetworkInterface",
    "ec2:DeleteNetworkInterface",
    "ec2:DescribeNetworkInterfaces",
    "ec2:DescribeSubnets",
    "ec2:UnassignPrivateIpAddresses",
  ]
}

# Lambda makes its network interfaces with this role. Only calls from a function's own code have a source function.
resource "aws_iam_role_policy" "vpc" {
  count = var.vpc == null ? 0 : 1
  name  = "vpc"
  role  = aws_iam_role.functions.name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      { Effect = "Allow", Action = local.interface_actions, Resource = "*" },
      {
        Effect    = "Deny"
        Action    = local.interface_actions
        Resource  = "*"
        Condition = { ArnLike = { "lambda:SourceFunctionArn" = "arn:${local.partition}:lambda:*:*:function:*" } }
      },
    ]
  })
}

resource "aws_eks_access_entry" "this" {
  count             = var.create_access_entry ? 1 : 0
  cluster_name      = local.cluster
  principal_arn     = aws_iam_role.functions.arn
  type              = "STANDARD"
  kubernetes_groups = ["node-usher"]
  tags              = var.tags

  # An entry is tied to the role's id, and does not work for a new role of the same name.
  lifecycle {
    replace_triggered_by = [aws_iam_role.functions.unique_id]
  }
}
