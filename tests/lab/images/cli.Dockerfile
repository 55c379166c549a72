# The makers' own claude-code, codex, opencode and gemini-cli, without telemetry or update checks. Harbor installs none
# of the first three when `--version` answers. It always installs gemini-cli, so the installer's tools do nothing.
FROM lab/base:2
COPY node /opt/node
COPY node_modules /opt/node_modules
RUN cd /opt/node_modules && \
    ln -s /opt/node/bin/node $PWD/.bin/codex $PWD/.bin/gemini $PWD/@anthropic-ai/claude-code-linux-*/claude \
      $PWD/opencode-linux-*/bin/opencode /usr/local/bin && \
    for tool in curl nvm npm; do ln -s /bin/true /usr/local/bin/$tool; done && \
    mkdir ~/.nvm /etc/codex /etc/gemini-cli && touch ~/.nvm/nvm.sh && \
    printf 'check_for_update_on_startup = false\n[analytics]\nenabled = false\n[features]\nplugins = false\n' \
      >/etc/codex/config.toml && \
    echo '{"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}}' \
      >/etc/gemini-cli/settings.json
ENV DISABLE_TELEMETRY=1 DISABLE_AUTOUPDATER=1 CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
    GEMINI_TELEMETRY_ENABLED=false OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 \
    OPENCODE_DISABLE_DEFAULT_PLUGINS=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
