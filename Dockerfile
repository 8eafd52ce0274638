FROM python:3.11-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/graticule \
    && /opt/graticule/bin/pip install --no-cache-dir -c constraints.txt '.[postgres]'

FROM python:3.11-slim
COPY --from=build /opt/graticule /opt/graticule
RUN useradd --uid 10001 --create-home graticule && install -d -o graticule -m 700 /data
ENV PATH=/opt/graticule/bin:$PATH GRATICULE_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
VOLUME /data
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8787); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["graticule"]
CMD ["serve", "--host", "0.0.0.0", "--json-logs"]
