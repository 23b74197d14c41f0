"""The products of packed weights on a graphics card, through Vulkan. docs/gpu.md has the design."""
