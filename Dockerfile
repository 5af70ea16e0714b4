# Any image with Python 3.11 or newer, its venv module and libstdc++ will do as the base.
ARG BASE=python:3.11-slim

# Only this list reaches the next stage, so other edits to pyproject.toml leave its layer cached.
FROM ${BASE} AS requirements
COPY pyproject.toml /
RUN python3 -c "import tomllib; print(*tomllib.load(open('/pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    > /requirements.txt

# Both secrets are optional. They serve builds behind a package mirror or a proxy, and stay out of the image.
FROM ${BASE} AS installer
RUN --mount=type=secret,id=pip-conf,target=/etc/pip.conf --mount=type=secret,id=ca-bundle \
    python3 -m venv /installer && /installer/bin/pip install --quiet --no-cache-dir --no-compile hatchling

# Stowage takes only credentials from the Kubernetes client, and Kopf three models. The rest of its generated code is
# half of all that is installed.
FROM installer AS dependencies
COPY --from=requirements /requirements.txt /tmp/
COPY constraints.txt /tmp/
RUN --mount=type=secret,id=pip-conf,target=/etc/pip.conf --mount=type=secret,id=ca-bundle \
    python3 -m venv --without-pip /opt/stowage \
    && /installer/bin/pip --python /opt/stowage/bin/python install --quiet --no-cache-dir --no-compile \
        -c /tmp/constraints.txt -r /tmp/requirements.txt \
    && cd /opt/stowage/lib/python3*/site-packages \
    && rm -r kubernetes/client/api kubernetes/aio/client/api \
    && find kubernetes/client/models kubernetes/aio/client/models -name '*.py' ! -name __init__.py \
        ! -name v1_object_meta.py ! -name v1_owner_reference.py ! -name v1_managed_fields_entry.py -delete \
    && find numpy -type d -name tests -prune -exec rm -r {} +

FROM installer AS package
COPY . /source
RUN cd /source && /installer/bin/python -m hatchling build --target wheel --directory /wheel \
    && python3 -m venv --without-pip /opt/stowage \
    && /installer/bin/pip --python /opt/stowage/bin/python install --quiet --no-cache-dir --no-compile --no-deps \
        --no-index /wheel/*.whl

FROM ${BASE}
COPY --from=dependencies /opt/stowage /opt/stowage
COPY --from=package /opt/stowage /opt/stowage
ENV PATH=/opt/stowage/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
# This proves that nothing is missing, and writes bytecode for just the modules in use: a pod cannot write any.
RUN PYTHONDONTWRITEBYTECODE= python -c "import pkgutil, stowage, kubernetes.aio; \
[__import__(m.name) for m in pkgutil.walk_packages(stowage.__path__, 'stowage.') if not m.name.endswith('__main__')]"
USER 65532:65532
ENTRYPOINT ["stowage"]
CMD ["operator"]
