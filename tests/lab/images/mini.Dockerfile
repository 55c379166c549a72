# Harbor installs mini-swe-agent from the internet in each container. Here it is there already, and the installer's
# tools do nothing.
FROM lab/base:2
COPY mini /opt/mini
ENV LITELLM_LOCAL_MODEL_COST_MAP=True
RUN for tool in uv gcc make apt-get; do ln -s /bin/true /usr/local/bin/$tool; done && \
    printf '#!/bin/sh\nPYTHONPATH=/opt/mini exec python3 /opt/mini/bin/mini-swe-agent "$@"\n' \
      >/usr/local/bin/mini-swe-agent && chmod +x /usr/local/bin/mini-swe-agent
