# Publishes the internal services and the broker, for workers and services on other hosts. Each needs its key.
#   docker compose -f docker-compose.yml -f docker/compose.hosts.yml up
services:
  metrics: { environment: { MGTX_TOKEN: "${MGTX_TOKEN:?set MGTX_TOKEN, without which nothing is guarded}" } }
  redis: { ports: ["${MGTX_LISTEN:?set MGTX_LISTEN to this host's address}:6379:6379"] }
  explainer: { ports: ["${MGTX_LISTEN}:8001:8000"] }
  builder: { ports: ["${MGTX_LISTEN}:8002:8000"] }
  solaiman: { ports: ["${MGTX_LISTEN}:8003:8000"] }
  fast-detectgpt: { ports: ["${MGTX_LISTEN}:8004:8000"] }
  guo: { ports: ["${MGTX_LISTEN}:8005:8000"] }
  detectgpt: { ports: ["${MGTX_LISTEN}:8006:8000"] }
  mgtx-small: { ports: ["${MGTX_LISTEN}:8007:8000"] }
