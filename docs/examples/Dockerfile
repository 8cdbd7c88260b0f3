# From the repository's root: docker build -f docs/examples/Dockerfile -t IMAGE .
FROM python:3.13-slim
COPY pyproject.toml README.md /source/
COPY kuberay_core /source/kuberay_core
RUN pip install --no-cache-dir "/source[live]" && rm -r /source
# For --operator, copy your module here: modules in the working directory are found.
WORKDIR /operator
USER 65532:65532
ENTRYPOINT ["kuberay-core", "run"]
