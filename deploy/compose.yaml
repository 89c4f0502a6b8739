# Three nodes behind HAProxy. docs/installing.md has the commands.
name: leveret

x-node: &node
  image: leveret
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  ulimits:
    nofile: 100000
  environment:
    LEVERET_CONFIG: /etc/leveret/leveret.conf
    LEVERET_COOKIE: ${LEVERET_COOKIE:?give the nodes a random secret of 20 characters or more}
    LEVERET_DEFAULT_USER: admin
    LEVERET_DEFAULT_PASS: ${LEVERET_DEFAULT_PASS:?choose a password for admin}
  configs:
    - source: leveret
      target: /etc/leveret/leveret.conf

services:
  mq1:
    <<: *node
    hostname: mq1
    volumes: ["mq1:/var/lib/leveret"]
  mq2:
    <<: *node
    hostname: mq2
    volumes: ["mq2:/var/lib/leveret"]
  mq3:
    <<: *node
    hostname: mq3
    volumes: ["mq3:/var/lib/leveret"]

  haproxy:
    image: haproxy:lts
    restart: unless-stopped
    ulimits:
      nofile: 100000
    depends_on: [mq1, mq2, mq3]
    # Without the address, other machines can connect too.
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    configs:
      - source: haproxy
        target: /usr/local/etc/haproxy/haproxy.cfg

configs:
  leveret:
    file: compose/leveret.conf
  haproxy:
    file: compose/haproxy.cfg

volumes:
  mq1:
  mq2:
  mq3:
