# stowage stack deploy -c examples/swarm/shop.yml shop
# Traefik's labels become a route, so the cluster's router serves the page at http://shop.example.com.
services:
  web:
    image: busybox:1.37
    command: sh -c 'echo "Hello from the shop" >/tmp/index.html; exec httpd -f -p 8080 -h /tmp'
    stop_grace_period: 1s
    deploy:
      replicas: 2
      labels:
        - traefik.enable=true
        - traefik.http.routers.shop.rule=Host(`shop.example.com`)
        - traefik.http.services.shop.loadbalancer.server.port=8080
