# From the checkout's root: docker build --file launch/Dockerfile --tag IMAGE .
# For GPUs, add --build-arg ACCELERATOR=cuda.
FROM python:3.14-slim
ARG ACCELERATOR=tpu
WORKDIR /opt/ttig
COPY setup.cfg pyproject.toml constraints.txt README.md LICENSE ./
COPY configs configs
COPY ttig ttig
RUN pip install --no-cache-dir --constraint constraints.txt ".[train,${ACCELERATOR}]"
# Without a shell in between, SIGTERM reaches ttig.
ENTRYPOINT ["ttig"]
