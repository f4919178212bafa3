"""EKS's part in signing in: it names the cluster's endpoint, and takes IAM tokens there."""

import base64

from moto.eks.models import eks_backends

from bed.aws.account import Account
from bed.kubernetes.control_plane import ControlPlane
from bed.kubernetes.front import Front
from bed.names import ACCOUNT, CLUSTER, REGION

TOKEN_PREFIX = "k8s-aws-v1."


def authority(plane: ControlPlane) -> str:
    return base64.b64encode(plane.certificate.read_bytes()).decode()


def register(aws: Account, front: Front, plane: ControlPlane) -> None:
    role = f"arn:aws:iam::{ACCOUNT}:role/cluster"
    aws.client("eks").create_cluster(name=CLUSTER, roleArn=role, resourcesVpcConfig={})
    # moto makes up an endpoint on amazonaws.com, which nothing must call.
    cluster = eks_backends[ACCOUNT][REGION].clusters[CLUSTER]
    cluster.endpoint, cluster.certificate_authority = front.url, {"data": authority(plane)}
    assert aws.client("eks").describe_cluster(name=CLUSTER)["cluster"]["endpoint"] == front.url
    front.accept_tokens(TOKEN_PREFIX)
