# Stands for your application's image. Add the COPY line to yours: the binary is static.
FROM busybox:1
COPY --from=nodedrift:latest /nodedrift /usr/local/bin/nodedrift
CMD ["httpd", "-f", "-p", "8080"]
