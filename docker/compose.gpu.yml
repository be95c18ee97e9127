# Builds the CUDA image, and gives the services that hold models an NVIDIA GPU:
#   docker compose -f docker-compose.yml -f docker/compose.gpu.yml up
x-gpu: &gpu
  image: mgtx-models-cuda
  deploy:
    resources:
      reservations:
        devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]

services:
  explainer:
    <<: *gpu
    build: { args: { TORCH: cuda } }
  builder: *gpu
  mgtx-small: *gpu
  solaiman: *gpu
  fast-detectgpt: *gpu
  guo: *gpu
  detectgpt: *gpu
  binoculars: *gpu
  telescope: *gpu
  custom: *gpu
  linear: { image: mgtx-models-cuda }
