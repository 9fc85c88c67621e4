"""The peers' settings that depend on the device, as ours do."""

_GPU_FACTOR = 8


def peer_batch(on_cpu):
    from aura_qa.models.loading import default_device

    return on_cpu if default_device().type == "cpu" else _GPU_FACTOR * on_cpu


def peer_dtype():
    from aura_qa.models.loading import default_device, default_dtype

    return default_dtype(default_device())
