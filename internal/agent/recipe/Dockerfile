ARG LAB
ARG BASE

# Node and npm are fetched in lab, since a base may have nothing to fetch them with.
FROM $LAB AS node
ARG FETCH_NODE
ARG NODE_MAJOR
ARG MONTH
RUN python3 -c "$FETCH_NODE"

# Nothing of the agent's is named before it must be, so that agents share these steps.
FROM $BASE
USER root
SHELL ["/bin/sh", "-c"]
ARG ADD_TOOLS
RUN eval "$ADD_TOOLS"
COPY --from=node /opt/lull/node /opt/lull/node
ARG ADD_USER
ARG USER_NAME
RUN eval "$ADD_USER"

ARG ADD_AGENT
ARG PACKAGE
ARG COMMAND
ARG NATIVE
ARG LAUNCH
ARG LINKS
ARG OWN_FILES
ARG ATTEMPT
RUN eval "$ADD_AGENT"
USER 1000
WORKDIR /workspace
