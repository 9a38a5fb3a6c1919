# raysweep on AWS. docs/cluster.md says how to get the values below. Run `ray up cluster.yaml` from the checkout.
cluster_name: raysweep

provider:
  # Fill in these six.
  region: us-east-1
  yours:
    - &subnets [subnet-FILL-IN, subnet-FILL-IN] # in different zones: a launch that finds no room tries the next
    - &security_group sg-FILL-IN
    - &instance_profile FILL-IN
    - &key_pair FILL-IN
    - &private_key ~/.ssh/FILL-IN.pem

  type: aws
  use_internal_ips: false    # true if you reach the subnet through a VPN
  cache_stopped_nodes: false # so that `ray down` deletes the disks

auth_mode: token
auth: {ssh_user: ubuntu, ssh_private_key: *private_key}

max_workers: 12
upscaling_speed: 4
idle_timeout_minutes: 5
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 4} # the other four are for reading data, and for Ray
    node_config: &node
      InstanceType: m7i.2xlarge
      # AWS keeps this name on its latest Ubuntu 24.04 image with the NVIDIA driver.
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      KeyName: *key_pair
      SubnetIds: *subnets
      SecurityGroupIds: [*security_group]
      IamInstanceProfile: {Name: *instance_profile}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 400, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  # The autoscaler takes the highest priority that has not lately been sold out.
  gpu_worker:
    priority: 3
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config: &worker
      <<: *node
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: &worker_disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu_worker_l4:
    priority: 2
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *worker
      InstanceType: g6.2xlarge
  gpu_worker_on_demand:
    priority: 1
    min_workers: 0
    max_workers: 2 # these cost several times as much
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *node
      InstanceType: g5.2xlarge
      BlockDeviceMappings: *worker_disk
  cpu_worker:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 16}
    node_config:
      <<: *worker
      InstanceType: m7i.4xlarge

# The code alone, never the whole checkout: data or results may lie in it.
file_mounts:
  ~/raysweep-checkout/raysweep: raysweep
  ~/raysweep-checkout/configs: configs
  ~/raysweep-checkout/pyproject.toml: pyproject.toml
  ~/raysweep-checkout/constraints.txt: constraints.txt
  ~/raysweep-checkout/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - timeout 600 sh -c 'until sudo apt-get update -qq && sudo apt-get install -qq -y python3-venv; do sleep 5; done'
  - test -d ~/raysweep-venv || /usr/bin/python3 -m venv ~/raysweep-venv
  - cd ~/raysweep-checkout && ~/raysweep-venv/bin/pip install --quiet --constraint constraints.txt --editable '.[aws,transformers]'
  - >-
    echo 'export PATH=$HOME/raysweep-venv/bin:$PATH RAYSWEEP_GPUS_PER_TRIAL=0.25 RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/' > ~/.raysweep-env
  - grep -q raysweep-env ~/.bashrc || echo '. ~/.raysweep-env' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# The address that SSH came in on is the node's own. Ray would otherwise find it by routing to a public one.
head_start_ray_commands:
  - . ~/.raysweep-env; ray stop
  - >-
    . ~/.raysweep-env; umask 077; ulimit -n 65536;
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - . ~/.raysweep-env; ray stop
  - >-
    . ~/.raysweep-env; umask 077; ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --disable-usage-stats
