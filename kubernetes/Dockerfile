# One image for the head and the workers. From the repository's root:
#     docker build -f kubernetes/Dockerfile -t REGISTRY/mcm-sweeps:1 .
FROM rayproject/ray:2.61.0-py311-gpu

COPY --chown=ray:users pyproject.toml constraints.txt README.md /tmp/source/
COPY --chown=ray:users mcm /tmp/source/mcm
COPY --chown=ray:users sweeps /tmp/source/sweeps
RUN pip install --no-cache-dir --constraint /tmp/source/constraints.txt "/tmp/source[cluster,mlflow,synthetic]" \
    && rm -r /tmp/source

# The folder with your study and your code, where the job starts. For another, add --build-arg STUDY=FOLDER.
ARG STUDY=examples/own-network
COPY --chown=ray:users ${STUDY} /home/ray/study
WORKDIR /home/ray/study
