"""Copies, element-wise operations, reductions, matmul and layers beside PyTorch's."""

import framestride as fs

from .common import Device, first_of_each_backend
from .timing import Comparison

# One image in a small vision transformer.
TOKENS, WIDTH, HEADS = 257, 384, 6
# The input shape, the output channels and the groups of layers in ResNet-18 and MobileNet.
CONVOLUTIONS = [
    ((32, 64, 56, 56), 64, 1),
    ((32, 256, 14, 14), 256, 1),
    ((1, 512, 7, 7), 512, 1),
    ((32, 144, 56, 56), 144, 144),
]


def copies(table: Comparison, side: int) -> None:
    torch, size = table.torch, f"{side}x{side}"
    x, tx = table.inputs((side, side), "float32")
    on_host = x.to("cpu")
    t_on_host = torch and tx.cpu()
    if table.device != "cpu":
        upload = f"upload, {size}"
        table.add(upload, lambda: on_host.to(table.device), lambda: t_on_host.to(tx.device))
        table.add(f"download, {size}", lambda: x.to("cpu"), lambda: tx.cpu())
    table.add(f"copy, {size}", lambda: x.to_dim_order(), lambda: tx.clone())
    table.add(f"cast to float16, {size}", lambda: x.cast("float16"), lambda: tx.half())
    table.add(
        f"transpose, {size}", lambda: x.transpose(0, 1).contiguous(), lambda: tx.T.contiguous()
    )
    shape = (side * side // 16384, 64, 16, 16)
    maps, t_maps = x.reshape(shape), torch and tx.reshape(shape)
    table.add(
        f"NCHW to NHWC, {'x'.join(map(str, shape))}",
        lambda: maps.permute(0, 2, 3, 1).contiguous(),
        lambda: t_maps.permute(0, 2, 3, 1).contiguous(),
    )
    pixels, t_pixels = table.inputs((4, side // 4, side, 3), "uint8")
    table.add(
        f"uint8 NHWC to float32 NCHW, 4x{side // 4}x{side}x3",
        lambda: pixels.permute(0, 3, 1, 2).to_dim_order((0, 1, 2, 3), "float32"),
        lambda: t_pixels.permute(0, 3, 1, 2).to(tx.dtype, memory_format=torch.contiguous_format),
    )


def elementwise(table: Comparison, side: int, dtype: str) -> None:
    (x, tx), (y, ty) = (table.inputs((side, side), dtype) for _ in range(2))
    torch, size = table.torch, f"{dtype}, {side}x{side}"
    first, t_first = y[0], torch and ty[0]
    table.add(f"add, {size}", lambda: x + y, lambda: tx + ty)
    table.add(f"add a row, {size}", lambda: x + first, lambda: tx + t_first)
    table.add(f"exp, {size}", lambda: fs.exp(x), lambda: tx.exp())
    table.add(f"sin, {size}", lambda: fs.sin(x), lambda: tx.sin())
    table.add(f"gelu, {size}", lambda: fs.gelu(x), lambda: torch.nn.functional.gelu(tx))
    table.add(f"max of all, {size}", lambda: x.max(), lambda: tx.max())
    table.add(f"sum of each row, {size}", lambda: x.sum(1), lambda: tx.sum(1))
    table.add(f"sum of each column, {size}", lambda: x.sum(0), lambda: tx.sum(0))
    table.add(f"softmax of each row, {size}", lambda: fs.softmax(x, 1), lambda: tx.softmax(1))


def matmuls(table: Comparison, side: int, dtype: str) -> None:
    (x, tx), (y, ty) = (table.inputs((side, side), dtype) for _ in range(2))
    line, t_line = x[:1], table.torch and tx[:1]
    table.add(f"matmul, {dtype}, {side}x{side}", lambda: x @ y, lambda: tx @ ty)
    table.add(f"one row by {side}x{side}, {dtype}", lambda: line @ y, lambda: t_line @ ty)
    if side > TOKENS:
        (a, ta), (w, tw) = (table.inputs((rows, WIDTH), dtype) for rows in (TOKENS, 4 * WIDTH))
        w, tw = w.transpose(0, 1), table.torch and tw.T
        name = f"matmul, {dtype}, {TOKENS}x{WIDTH} by {WIDTH}x{4 * WIDTH}"
        table.add(name, lambda: a @ w, lambda: ta @ tw)


def convolution(
    table: Comparison, images: tuple[int, ...], outputs: int, groups: int, dtype: str
) -> None:
    x, tx = table.inputs(images, dtype)
    w, tw = table.inputs((outputs, images[1] // groups, 3, 3), dtype)
    kind = "conv2d" if groups == 1 else "depthwise conv2d"
    table.add(
        f"{kind} 3x3, {dtype}, {'x'.join(map(str, images))}",
        lambda: fs.conv2d(x, w, padding=1, groups=groups),
        lambda: table.torch.nn.functional.conv2d(tx, tw, padding=1, groups=groups),
    )


def transformer_layers(table: Comparison, batch: int, tokens: int, dtype: str) -> None:
    functional = table.torch and table.torch.nn.functional
    shape = (batch, HEADS, tokens, WIDTH // HEADS)
    (q, tq), (k, tk), (v, tv) = (table.inputs(shape, dtype) for _ in range(3))
    table.add(
        f"attention, {dtype}, {'x'.join(map(str, shape))}",
        lambda: fs.scaled_dot_product_attention(q, k, v),
        lambda: functional.scaled_dot_product_attention(tq, tk, tv),
    )
    x, tx = table.inputs((batch * tokens, WIDTH), dtype)
    table.add(
        f"layer norm, {dtype}, {batch * tokens}x{WIDTH}",
        lambda: fs.layer_norm(x, WIDTH),
        lambda: functional.layer_norm(tx, [WIDTH]),
    )


def compare(table: Comparison) -> None:
    side = 8192 if table.is_gpu else 128 if table.is_emulator else 2048
    x, tx = table.inputs((16,), "float32")
    table.add("add, 16 elements", lambda: x + x, lambda: tx + tx)
    copies(table, side)
    for dtype in ["float32", "float16"] if table.is_gpu else ["float32"]:
        elementwise(table, side, dtype)
        matmuls(table, side // 2, dtype)
        transformer_layers(table, 32 if table.is_gpu else 1, min(TOKENS, side // 4), dtype)
        for layer in CONVOLUTIONS if table.is_gpu else []:
            convolution(table, *layer, dtype)
    if table.is_gpu:
        matmuls(table, side // 2, "bfloat16")


def run(devices: list[Device], _seconds: float) -> bool:
    passed = True
    for device in first_of_each_backend(devices):
        table = Comparison(device)
        compare(table)
        passed &= table.passed
    return passed
