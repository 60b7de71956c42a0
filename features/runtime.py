"""ONNX Runtime on one thread. Its default thread counts fail in a job that is bound to some of the CPUs."""

from typing import Any


def load_onnx(model: bytes, *, arena: bool = True) -> Any:
    """A session on the processor. With an `arena`, it keeps the memory of its largest run."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = arena
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
