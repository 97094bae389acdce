# An autoscaling cluster on AWS. Replace each REPLACE value first; docs/cluster.md says how.
cluster_name: mcm-sweeps

# The cap on cost: no more workers than this, and none above its MaxPrice.
max_workers: 10
idle_timeout_minutes: 5
upscaling_speed: 2.0

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # Terminate machines, so that no disk is left to pay for.

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: ray
  pull_before_run: true

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # It holds the driver and runs no trials.
    node_config:
      InstanceType: m6i.2xlarge # 8 on-demand vCPUs, which is more than a new account's quota
      ImageId: &image ami-REPLACE
      # Without a group of your own, Ray makes one that opens SSH to the whole internet.
      SecurityGroupIds: &groups [sg-REPLACE]
      # Only the head starts machines and writes to the bucket.
      IamInstanceProfile: {Name: mcm-sweeps-head}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      MetadataOptions: &metadata {HttpTokens: required}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 0, GPU: 1} # With any CPU here, packs of classical baselines would launch GPU nodes.
    node_config:
      InstanceType: g6e.xlarge
      InstanceMarketOptions: {MarketType: spot, SpotOptions: {MaxPrice: "1.50"}}
      ImageId: *image
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata
  cpu:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 8}
    node_config:
      InstanceType: r6i.2xlarge
      InstanceMarketOptions: {MarketType: spot, SpotOptions: {MaxPrice: "0.40"}}
      ImageId: *image
      SecurityGroupIds: *groups
      BlockDeviceMappings: *disk
      MetadataOptions: *metadata

# `make wheel` fills dist/. Machines install the libraries from it; each run then ships its own code.
file_mounts:
  ~/mcm-dist: ./dist

setup_commands:
  # The study anomaly-types needs pyvinecopulib, which the wheel leaves optional.
  - pip install --constraint ~/mcm-dist/constraints.txt ~/mcm-dist/*.whl pyvinecopulib
  # pip would skip a rebuilt wheel of the same version.
  - pip install --force-reinstall --no-deps ~/mcm-dist/*.whl
head_setup_commands:
  - pip install --constraint ~/mcm-dist/constraints.txt boto3

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
