"""Compiles every Triton kernel for an H100, which needs no GPU. The interpreter does not check types."""

import triton
from triton.backends.compiler import GPUTarget

from mattestream.backends.cuda import kernels

SCALAR_NAMES = ("stride", "width", "height", "columns", "rows")
POINTER_TYPES = {"affine": "*fp32", "coefficients": "*fp16"}
BOX_SIZE = {"box_width": 2, "box_height": 1}

for kernel in (kernels.convert_pixels, kernels.resize_to_rgb, kernels.apply_guided_filter, kernels.blend_pixels):
    constant_names = [parameter.name for parameter in kernel.params if parameter.is_constexpr]
    signature = {
        name: "i32" if any(part in name for part in SCALAR_NAMES) else POINTER_TYPES.get(name, "*u8")
        for name in kernel.arg_names
    } | dict.fromkeys(constant_names, "constexpr")
    for layout, flag in ((0, False), (1, True), (2, False), (2, True)):
        constants = {name: layout if name == "layout" else BOX_SIZE.get(name, flag) for name in constant_names}
        compiled = triton.compile(triton.compiler.ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32))
        print(kernel.__name__, len(compiled.asm["cubin"]))
