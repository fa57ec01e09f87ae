"""PyTorch's attention kernels, called directly since its public function drops the log-sum-exp that merges outputs."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend

# From q, k and v (B, heads, tokens, d): the attended values, and then each query's log-sum-exp.
Kernel = Callable[[Tensor, Tensor, Tensor], Sequence[Tensor]]

QUERY_CHUNK = 256

_aten, _WITH_LOGSUMEXP = torch.ops.aten, {"attn_bias": None, "compute_log_sumexp": True}
ON_CUDA: dict[SDPBackend, Kernel] = {
    SDPBackend.FLASH_ATTENTION: _aten._scaled_dot_product_flash_attention,
    SDPBackend.CUDNN_ATTENTION: partial(_aten._scaled_dot_product_cudnn_attention, **_WITH_LOGSUMEXP),
    SDPBackend.EFFICIENT_ATTENTION: partial(_aten._scaled_dot_product_efficient_attention, **_WITH_LOGSUMEXP),
}


def unfused(q: Tensor, k: Tensor, v: Tensor) -> list[Tensor]:
    """A few queries at a time, which bounds memory."""
    logits = ((rows @ k.mT).float() * q.shape[-1] ** -0.5 for rows in q.split(QUERY_CHUNK, 2))
    outputs = [(its.softmax(-1).to(v.dtype) @ v, its.logsumexp(-1)) for its in logits]
    return [torch.cat(parts, 2) for parts in zip(*outputs, strict=True)]


def kernel_for(example: Tensor) -> Kernel:
    """The one that PyTorch itself would choose for queries, keys and values like this."""
    if example.is_cuda:
        return ON_CUDA.get(SDPBackend(torch._fused_sdp_choice(example, example, example)), unfused)
    return _aten._scaled_dot_product_flash_attention_for_cpu if example.is_cpu else unfused
