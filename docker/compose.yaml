# Puts the same load on Mosquitto and then on ternmq, with one configuration and one CPU for both.
#   docker compose -f docker/compose.yaml up --build --attach load-mosquitto --attach load-ternmq
# LOAD names another workload of ternmq-load, as in LOAD="fan-out --subscribers 100".
name: ternmq-comparison

x-ternmq: &ternmq
  build:
    context: ..
    dockerfile: docker/Dockerfile
  cap_drop: [ALL]

x-broker: &broker
  cpuset: "0"
  volumes:
    - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro

x-load: &load
  <<: *ternmq
  cpuset: "1"
  entrypoint: [/usr/bin/ternmq-load]
  healthcheck:
    disable: true

services:
  mosquitto:
    <<: *broker
    image: eclipse-mosquitto:2
    healthcheck:
      test: [CMD, mosquitto_pub, -t, health, -n]
      interval: 5s

  ternmq:
    <<: [*ternmq, *broker]
    command: [-c, /mosquitto/config/mosquitto.conf]
    # Newer engines forbid io_uring by default, and the broker would fall back to its slower event loop.
    security_opt: ["seccomp=unconfined"]
    healthcheck:
      interval: 5s

  load-mosquitto:
    <<: *load
    command: ${LOAD:-pairs} --quiet --host mosquitto
    depends_on:
      mosquitto:
        condition: service_healthy

  load-ternmq:
    <<: *load
    command: ${LOAD:-pairs} --quiet --host ternmq
    depends_on:
      ternmq:
        condition: service_healthy
      load-mosquitto:
        condition: service_completed_successfully

networks:
  default:
    internal: true
