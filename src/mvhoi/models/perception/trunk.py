"""A small U-Net on SAM's and DINOv2's features, with attention at its coarser levels."""

from torch import Tensor, nn
from torch.nn import functional

from mvhoi.core.types import WINDOW
from mvhoi.models.perception.dino import TAPS, WIDTH

SAM_CHANNELS = 32, 64, 256  # At strides 4, 8 and 16.


def convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, size, stride, size // 2, bias=False), nn.BatchNorm2d(after))


def silent(layer: nn.Conv2d) -> nn.Conv2d:
    for values in layer.parameters():
        nn.init.zeros_(values)
    return layer


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(convolution(width, width), nn.ReLU(), convolution(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.body(x))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self._heads, self.norm = heads, nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )
        self.position = nn.Conv2d(width, width, 3, 1, 1, groups=width)  # Relative, so that it holds at any place.

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x + self.position(x)).flatten(2).transpose(1, 2)
        q, k, v = (
            self.qkv(self.norm(tokens)).reshape(len(x), tokens.shape[1], 3, self._heads, -1).permute(2, 0, 3, 1, 4)
        )
        attended = functional.scaled_dot_product_attention(q, k, v)
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return (tokens + self.mlp(tokens)).transpose(1, 2).reshape(x.shape)


class Up(nn.Module):
    """Doubles the side, and takes in the features of that level."""

    def __init__(self, coarse: int, skip: int, width: int) -> None:
        super().__init__()
        self.up, self.skip, self.mix = convolution(coarse, width, 1), convolution(skip, width, 1), Residual(width)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.mix(functional.relu(functional.interpolate(self.up(x), scale_factor=2.0) + self.skip(skip)))


class Trunk(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = SAM_CHANNELS
        self.enter = nn.Sequential(nn.Dropout2d(0.1), convolution(coarse, 160, 1), nn.ReLU(), Residual(160))
        self.context = nn.Sequential(convolution(160, 224, stride=2), *(Attention(224) for _ in range(3)))
        self.up16, self.up8, self.up4 = Up(224, 160, 160), Up(160, middle, 64), Up(64, fine, 32)
        # These two start at zero, so weights from before DINOv2 give what they gave.
        self.meaning = silent(nn.Conv2d(len(TAPS) * WIDTH, 160, 1))
        self.geometry = nn.Sequential(Attention(160, 5), Attention(160, 5), silent(nn.Conv2d(160, 160, 1)))

    def levels(self, fine: Tensor, middle: Tensor, coarse: Tensor, semantic: Tensor) -> tuple[Tensor, Tensor]:
        """Features at strides 16 and 4."""
        semantic = functional.dropout(semantic, 0.1, self.training)  # As its rounding to bytes will disturb it.
        meaning = functional.interpolate(self.meaning(semantic), WINDOW // 16, mode="bilinear")
        at16 = self.enter(coarse) + meaning
        at16 = self.up16(self.context(at16), at16)
        at16 = at16 + self.geometry(at16 + meaning)
        return at16, self.up4(self.up8(at16, middle), fine)
