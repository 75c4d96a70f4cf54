ARG LULL_LAB LULL_BASE LULL_WITH_NODE

# Node and npm are fetched in lab, since a base may have nothing to fetch them with.
FROM $LULL_LAB AS lab-with-node
ARG LULL_FETCH_NODE LULL_NODE LULL_MONTH
RUN python3 -c "$LULL_FETCH_NODE"

FROM $LULL_BASE AS base-with-node
USER root
SHELL ["/bin/sh", "-ec"]
ARG LULL_ADD_TOOLS
RUN eval "$LULL_ADD_TOOLS"
COPY --from=lab-with-node /opt/lull/node /opt/lull/node

# Nothing of an agent's own is declared before it must be, so that agents share the steps above.
FROM $LULL_WITH_NODE
SHELL ["/bin/sh", "-ec"]
ARG LULL_ADD_USER LULL_USER
RUN eval "$LULL_ADD_USER"
ARG LULL_ADD_AGENT LULL_QUICK_NPM LULL_PACKAGE LULL_COMMAND LULL_NATIVE LULL_LAUNCH LULL_LINKS LULL_KEPT LULL_ATTEMPT
RUN eval "$LULL_ADD_AGENT"
USER 1000
WORKDIR /workspace
