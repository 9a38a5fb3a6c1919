# raysweep on a lab's own machines. See docs/cluster.md. Run `ray up configs/clusters/ssh.yaml` from the checkout.
# `ray up` and `ray down` end every Ray process of this user on these machines.
cluster_name: raysweep

# Fill in these four.
provider:
  head_ip: FILL-IN
  worker_ips: [FILL-IN, FILL-IN]
  type: local
auth:
  ssh_user: FILL-IN
  ssh_private_key: ~/.ssh/FILL-IN # a key for this purpose alone: it is copied to the head, and stays there

auth_mode: token

# The code alone, never the whole checkout: data or results may lie in it.
file_mounts:
  ~/raysweep-checkout/raysweep: raysweep
  ~/raysweep-checkout/configs: configs
  ~/raysweep-checkout/pyproject.toml: pyproject.toml
  ~/raysweep-checkout/constraints.txt: constraints.txt
  ~/raysweep-checkout/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -d ~/raysweep-venv || python3 -m venv ~/raysweep-venv
  - cd ~/raysweep-checkout && ~/raysweep-venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[transformers]'
  - >-
    echo 'export PATH=$HOME/raysweep-venv/bin:$PATH RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/' > ~/.raysweep-env
  - grep -q raysweep-env ~/.bashrc || echo '. ~/.raysweep-env' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

# The address that SSH came in on is the node's own. Ray would otherwise find it by routing to a public one.
head_start_ray_commands:
  - . ~/.raysweep-env; ray stop
  # Ray's second autoscaler never starts the workers of a list like this one.
  - >-
    . ~/.raysweep-env; umask 077; ulimit -n 65536; RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --include-dashboard=false --disable-usage-stats
worker_start_ray_commands:
  - . ~/.raysweep-env; ray stop
  - >-
    . ~/.raysweep-env; umask 077; ulimit -n 65536;
    ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$(echo $SSH_CONNECTION | cut -d' ' -f3) --disable-usage-stats
