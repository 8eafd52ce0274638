# Graticule with two workers and its log in PostgreSQL. See docs/deployment.md.

services:
  graticule:
    build: .
    command: [serve, --host, 0.0.0.0, --workers, "2", --json-logs]
    environment:
      GRATICULE_CONFIG: /etc/graticule/config.yaml
      GRATICULE_STORE: postgresql://graticule@postgres/graticule
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
      GRATICULE_ADMIN_TOKEN: ${GRATICULE_ADMIN_TOKEN:?choose a token for the inspector and the metrics}
    ports:
      - 127.0.0.1:8787:8787
    volumes:
      - ./config.yaml:/etc/graticule/config.yaml:ro
      - keys:/data
    depends_on:
      postgres:
        condition: service_healthy
    # Longer than server.drain_delay and server.drain_timeout together.
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: graticule
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, graticule]
      interval: 5s
    restart: unless-stopped

volumes:
  database:
  keys:
