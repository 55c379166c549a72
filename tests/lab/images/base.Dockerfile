FROM scratch
ADD root.tar /
WORKDIR /app
CMD ["/bin/bash"]
# Harbor's containers ignore SIGTERM, which would add 10 s to each trial.
STOPSIGNAL SIGKILL
