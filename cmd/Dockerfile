# An image that holds only the static binary. From the top folder:
#   docker build -f cmd/Dockerfile -t memattach .
FROM debian:bookworm AS build
WORKDIR /source
COPY test/setup test/
RUN test/setup build
COPY CMakeLists.txt ./
COPY cmd cmd
COPY include include
COPY src src
RUN cmake -B build -DMEMATTACH_STATIC=ON \
 && cmake --build build --target memattach --parallel "$(nproc)" \
 && mkdir -p /image/usr/bin \
 && strip -o /image/usr/bin/memattach build/memattach \
 && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
WORKDIR /tmp
CMD ["memattach"]
