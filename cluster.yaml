# An AWS cluster for `ray up`: an on-demand CPU head, and spot GPU workers that scale from zero and back.
# Create cluster/aws-stack.yaml's stack first, in the same region: without it, `ray up` stops before it
# creates anything. Run Ray's commands from this folder. docs/clusters.md has the steps.
cluster_name: raysweep  # the stack lets the head manage only instances of this name
auth_mode: token
max_workers: 2
upscaling_speed: 10
idle_timeout_minutes: 2

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # terminate them: a stopped node's disk is still billed

auth:
  ssh_user: ubuntu  # Ray makes a key pair and keeps it in ~/.ssh

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # takes no trials
    max_workers: 0
    node_config:
      # Holds the security group and the role. Ray's own would open SSH to the world and grant all of S3.
      LaunchTemplate: {LaunchTemplateName: raysweep-head, Version: $Latest}
      InstanceType: m6i.large
      <<: &machine
        # One image everywhere, since Ray needs the same Python, to the patch, on every node.
        ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 100, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
        MetadataOptions: {HttpTokens: required}
        InstanceInitiatedShutdownBehavior: terminate
  gpu:
    resources: {}  # Ray looks up the instance type's
    min_workers: 0
    node_config:
      LaunchTemplate: {LaunchTemplateName: raysweep-worker, Version: $Latest}
      InstanceType: g6.2xlarge  # one L4, 8 cores, 32 GiB
      InstanceMarketOptions:
        MarketType: spot
        SpotOptions: {SpotInstanceType: one-time, InstanceInterruptionBehavior: terminate}
      <<: *machine

# Not the whole checkout: Ray hashes every file of a mount, excluded or not.
file_mounts:
  ~/.raysweep/source/cluster: cluster
  ~/.raysweep/source/raysweep: raysweep
  ~/.raysweep/source/search_spaces: search_spaces
  ~/.raysweep/source/constraints.txt: constraints.txt
  ~/.raysweep/source/pyproject.toml: pyproject.toml
  ~/.raysweep/source/README.md: README.md
cluster_synced_files: [~/.raysweep/versions.txt]
rsync_exclude: [__pycache__]

initialization_commands: []
setup_commands:
  # A new node's own updates hold apt's locks for a while. Triton needs the compiler and Python's headers.
  - >-
    for try in $(seq 30); do
    sudo apt-get update -qq &&
    sudo DEBIAN_FRONTEND=noninteractive NEEDRESTART_MODE=l apt-get install -qq gcc python3-dev python3-venv tmux &&
    exit; sleep 10; done; exit 1
head_setup_commands:
  - PYTHON=/usr/bin/python3 bash ~/.raysweep/source/cluster/install.sh head aws
worker_setup_commands:
  - PYTHON=/usr/bin/python3 bash ~/.raysweep/source/cluster/install.sh worker

head_start_ray_commands:
  - ray stop
  # Ray reports even that its usage statistics are off, unless it has no address to report to.
  - >-
    ulimit -n hard; RAY_USAGE_STATS_REPORT_URL=none ray start --head --port=6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # Of a machine's addresses, take the one at which SSH reached it. A log monitor would outlive the head.
  - >-
    ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379 --include-log-monitor=false
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
