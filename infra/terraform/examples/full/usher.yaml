cluster: prod
load_balancers:
  classic: true
  # Only target groups and Classic Load Balancers with these tags are touched.
  tags: {environment: prod}
arrival:
  gates:
    - taint: example.com/no-static-ip
      until: [elastic-ip, status-checks]
  address_pools:
    - address_tags: {pool: egress}
      instance_tags: {role: egress}
departure:
  responses: {rebalance: cordon}
  force_at_deadline: true
repair: {enabled: true, not_ready_for: 10m}
pool_taints: {from_group_tags: true}
