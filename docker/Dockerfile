# From the top of the repository: docker build -f docker/Dockerfile -t bloomsrv .
ARG BASE=debian:12-slim

FROM mambaorg/micromamba:2 AS micromamba

FROM ${BASE} AS build
# Debian's compiler and CMake are too old. These build against Debian's own libraries.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates libc6-dev \
 && micromamba create -y -q -p /opt/gcc -c conda-forge "gxx_impl_linux-$(uname -m | sed s/x86_//)=16" \
 && micromamba create -y -q -p /opt/cmake -c conda-forge cmake=4.4 \
 && ln -s /opt/cmake/bin/cmake /opt/cmake/bin/cpack /usr/local/bin/ \
 && printf '#!/bin/sh\nexec %s --sysroot=/ "$@"\n' /opt/gcc/bin/*-linux-gnu-g++ >/usr/local/bin/c++ \
 && chmod +x /usr/local/bin/c++
WORKDIR /src
COPY scripts/install-deps scripts/
RUN scripts/install-deps build package
COPY . .
RUN scripts/build package

FROM ${BASE}
COPY --from=build /src/build/bloomsrv_*.deb /tmp/
# The commands need the certificates to reach https:// and rediss:// addresses.
RUN apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends ca-certificates /tmp/bloomsrv_*.deb \
 && apt-get clean && rm -rf /var/lib/apt/lists/* /tmp/bloomsrv_*.deb \
 && install -d -o 10001 -g 10001 -m 700 /data
USER 10001:10001
WORKDIR /data
ENV BLOOMSRV_HOST=0.0.0.0 BLOOMSRV_DATA_DIR=/data
VOLUME /data
EXPOSE 3000
HEALTHCHECK --interval=10s --timeout=5s --start-period=1m CMD ["bloomsrv", "health"]
ENTRYPOINT ["bloomsrv"]
