"""The checks and benchmarks that need a GPU. scripts/gpu-kit packs them with a tenon."""
