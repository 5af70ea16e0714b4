version: "3.9"
services:
  web:
    image: nginx:alpine
    command: nginx -g "daemon off;"
    user: "101:101"
    group_add: [5]
    hostname: www
    init: true
    read_only: true
    cap_add: [NET_BIND_SERVICE]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    sysctls: {net.ipv4.tcp_syncookies: 1}
    stop_grace_period: 1m30s
    pre_stop: [{command: nginx -s quit}]
    platform: linux/amd64
    environment:
      GREETING: café
      SLOT: "{{.Task.Slot}}@{{.Node.ID}}"
    labels: [team=shop, note=two words]
    healthcheck: {test: [CMD, "true"], interval: 10s, retries: 2, start_period: 1m}
    ports: ["8080:80", {target: 53, published: 5353, protocol: udp, mode: host, host_ip: 0.0.0.0}]
    expose: [9000]
    extra_hosts: ["db.example:192.0.2.1", "v6=2001:db8::1"]
    dns: 192.0.2.53
    dns_search: example.com
    dns_opt: ["ndots:2"]
    networks: {front: {aliases: [site]}}
    volumes: [data:/data, "/etc/ssl:/ssl:ro,rslave", /cache, nas:/nas, old:/old]
    tmpfs: /tmp:size=10m
    shm_size: 128m
    configs: [{source: site, target: /etc/site.conf, mode: 0440, uid: "101"}, theirs]
    secrets: [token]
    deploy:
      replicas: 2
      labels: {tier: front}
      placement:
        constraints: [node.role == manager]
        preferences: [{spread: node.labels.rack}]
        max_replicas_per_node: 2
      resources:
        limits: {cpus: "0.5", memory: 128M}
        reservations:
          memory: 64M
          generic_resources: [{discrete_resource_spec: {kind: gpu, value: 1}}]
      restart_policy: {condition: on-failure, max_attempts: 3, window: 2m}
      update_config: {parallelism: 2, delay: 10s, monitor: 5s, failure_action: continue, order: start-first}
networks:
  front: {driver: overlay}
volumes:
  data: {x-stowage: {size: 2G}}
  nas: {driver_opts: {type: nfs, o: addr=192.0.2.2, device: ":/export"}}
  old: {external: {name: old}}
configs:
  site: {content: "listen 80;\n"}
  theirs: {external: true}
secrets:
  token: {external: true}
