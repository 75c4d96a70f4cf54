ARG LULL_LAB
ARG LULL_BASE

# Node and npm are fetched in lab, since a base may have nothing to fetch them with.
FROM $LULL_LAB AS node
ARG LULL_FETCH_NODE LULL_NODE LULL_MONTH
RUN python3 -c "$LULL_FETCH_NODE"

# Nothing of an agent's own is declared before it must be, so that agents share these steps.
FROM $LULL_BASE
USER root
SHELL ["/bin/sh", "-ec"]
ARG LULL_ADD_TOOLS
RUN eval "$LULL_ADD_TOOLS"
COPY --from=node /opt/lull/node /opt/lull/node
ARG LULL_ADD_USER LULL_USER
RUN eval "$LULL_ADD_USER"
ARG LULL_ADD_AGENT LULL_PACKAGE LULL_COMMAND LULL_NATIVE LULL_LAUNCH LULL_LINKS LULL_KEPT LULL_ATTEMPT
RUN eval "$LULL_ADD_AGENT"
USER 1000
WORKDIR /workspace
