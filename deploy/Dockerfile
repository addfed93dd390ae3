# From the repository's root: docker build --file deploy/Dockerfile --tag toolwire:0.1.0 .
ARG PYTHON_IMAGE=python:3.13-slim-trixie

FROM ${PYTHON_IMAGE} AS build
WORKDIR /build
COPY constraints.txt ./
RUN python -m venv tools \
 && tools/bin/pip install --no-cache-dir --constraint constraints.txt hatchling
COPY README.md pyproject.toml ./
COPY codecs codecs
COPY pipeline pipeline
COPY workers workers
RUN tools/bin/hatchling build --target wheel
# pip compiles the bytecode now; a read-only root could not keep it later.
RUN python -m venv --without-pip /opt/toolwire \
 && tools/bin/pip --python /opt/toolwire/bin/python install --no-cache-dir \
      --only-binary :all: --constraint constraints.txt "$(echo dist/*.whl)[execute]"

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/toolwire /opt/toolwire
ENV PATH=/opt/toolwire/bin:$PATH
# Numeric, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 8080
# No shell stands in between, so SIGTERM reaches the worker.
ENTRYPOINT ["toolwire"]
CMD ["worker"]
