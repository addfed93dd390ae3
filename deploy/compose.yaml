# Kafka, two workers, and an executor with its store on one machine, for trying toolwire and for development:
#   docker compose --file deploy/compose.yaml up --build --wait
name: toolwire

services:
  kafka:
    image: apache/kafka:4.1.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  # No name and no published port, so that `--scale worker=N` works.
  worker:
    build: &build
      context: ..
      dockerfile: deploy/Dockerfile
    depends_on:
      kafka:
        condition: service_healthy
    environment:
      TOOLWIRE_BOOTSTRAP_SERVERS: kafka:19092
      TOOLWIRE_GROUP: toolwire
      TOOLWIRE_INPUT_TOPIC: llm-events
      TOOLWIRE_OUTPUT_TOPIC: tool-calls
      TOOLWIRE_DEAD_LETTER_TOPIC: llm-events-dead
      # The first worker to start creates the topics.
      TOOLWIRE_CREATE_TOPICS: "true"
      TOOLWIRE_PARTITIONS: "6"
      TOOLWIRE_MAX_WORKER_BYTES: "201326592"
      TOOLWIRE_MAX_BUFFERED_BYTES: "16777216"
      TOOLWIRE_TOOLS: /etc/toolwire/tools.json
      TOOLWIRE_HTTP_HOST: 0.0.0.0
      TOOLWIRE_HTTP_PORT: "8080"
    volumes:
      - ../examples/tools.json:/etc/toolwire/tools.json:ro
    healthcheck: &ready
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection('127.0.0.1:8080'); c.request('GET', '/readyz'); exit(c.getresponse().status != 200)
      interval: 5s
      timeout: 5s
      start_period: 60s
    deploy:
      replicas: 2
      resources:
        limits:
          memory: 768m
    restart: unless-stopped
    stop_grace_period: 45s
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  # It has no password, and so no published port.
  store:
    image: postgres:17
    environment:
      POSTGRES_USER: toolwire
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - store:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, toolwire]
      interval: 5s
      retries: 24

  # It runs calls on the example's MCP server, which only writes a ledger.
  executor:
    build: *build
    command: [execute]
    depends_on:
      kafka:
        condition: service_healthy
      store:
        condition: service_healthy
    environment:
      TOOLWIRE_BOOTSTRAP_SERVERS: kafka:19092
      TOOLWIRE_EXECUTOR_GROUP: toolwire-executors
      TOOLWIRE_OUTPUT_TOPIC: tool-calls
      TOOLWIRE_RESULTS_TOPIC: tool-results
      TOOLWIRE_CREATE_TOPICS: "true"
      TOOLWIRE_PARTITIONS: "6"
      TOOLWIRE_SERVERS: /etc/toolwire/servers.json
      TOOLWIRE_STORE: postgresql://toolwire@store/toolwire
      TOOLWIRE_HTTP_HOST: 0.0.0.0
      TOOLWIRE_HTTP_PORT: "8080"
    volumes:
      - ./servers.json:/etc/toolwire/servers.json:ro
      - ../examples/loop/bank.py:/etc/toolwire/bank.py:ro
    tmpfs: [/tmp]
    healthcheck: *ready
    restart: unless-stopped
    stop_grace_period: 90s
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  kafka:
  store:
