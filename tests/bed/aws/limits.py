"""AWS's default request rates for an account and Region, as token buckets."""

import time

# A burst, and the refill a second.
EC2_DESCRIBE = (100, 20)
EC2_MUTATING = (50, 5)
ELB_REGISTRATION = (20, 4)
ELB_ALL = (40, 10)


class RateLimits:
    def __init__(self) -> None:
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, action: str, is_classic: bool) -> bool:
        """Takes a token from each of the action's buckets, if each has one."""
        now = time.monotonic()
        levels = {}
        for name, (burst, refill) in _limits(action, is_classic).items():
            tokens, since = self._buckets.get(name, (burst, now))
            levels[name] = min(burst, tokens + (now - since) * refill)
        if any(level < 1 for level in levels.values()):
            return False
        self._buckets.update({name: (level - 1, now) for name, level in levels.items()})
        return True


def _limits(action: str, is_classic: bool) -> dict[str, tuple[int, int]]:
    service, _, operation = action.partition(":")
    if service == "ec2":
        return {action: EC2_DESCRIBE if operation.startswith("Describe") else EC2_MUTATING}
    if service != "elasticloadbalancing":
        return {}
    api = "classic" if is_classic else service
    if operation.startswith(("Deregister", "Register")):
        return {api: ELB_ALL, f"{api} registration": ELB_REGISTRATION}
    return {api: ELB_ALL}
