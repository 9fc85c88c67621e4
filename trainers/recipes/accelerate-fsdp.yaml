# accelerate launch --config_file THIS_FILE --num_processes GPUS -m aura_qa train ...
# Shards weights, gradients and optimiser state, for full fine-tuning (--lora-rank 0).
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 2
use_cpu: false
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  # Every process reads with the whole model before it is sharded, to fit or check the subspace.
  fsdp_cpu_ram_efficient_loading: false
