"""How much of a GPU's memory there is to use."""

import torch


def free_memory(device: torch.device) -> int:
    """In bytes. A host program may have kept PyTorch to a share of the card."""
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    allowed = int(total * torch.cuda.get_per_process_memory_fraction(device.index))
    return min(free, allowed - torch.cuda.memory_reserved(device))
