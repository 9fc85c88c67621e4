# accelerate launch --config_file THIS_FILE --num_processes GPUS -m aura_qa train ...
# Each GPU holds the whole model and a batch of its own. This is the choice for LoRA.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
use_cpu: false
