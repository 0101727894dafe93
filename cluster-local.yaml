# A cluster of machines that you already own, for `ray up`. Set the four values under `provider` and `auth`.
# Run Ray's commands from this folder. docs/clusters.md says what the machines need.
cluster_name: raysweep
auth_mode: token

provider:
  type: local
  # head_ip: 192.0.2.1
  # worker_ips: [192.0.2.2, 192.0.2.3]

auth:
  ssh_user:         # the same account on every machine
  ssh_private_key:  # Ray copies it to the head, so make one for this cluster alone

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

head_setup_commands:
  - PYTHON=python3 bash ~/.raysweep/source/cluster/install.sh head
worker_setup_commands:
  - PYTHON=python3 bash ~/.raysweep/source/cluster/install.sh worker

# `ray stop` ends every Ray process of this account on the machine.
head_start_ray_commands:
  - ray stop
  # Ray reports even that its usage statistics are off, unless it has no address to report to.
  # Its second autoscaler counts this provider's head as a worker, and so leaves one machine unused.
  - >-
    export RAY_enable_autoscaler_v2=0;
    ulimit -n hard; RAY_USAGE_STATS_REPORT_URL=none ray start --head --port=6379
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
    --include-dashboard=false --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # Of a machine's addresses, take the one at which SSH reached it. A log monitor would outlive the head.
  - >-
    ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379 --include-log-monitor=false
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3)
