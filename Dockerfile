FROM python:3.13-slim

COPY requirements.txt /src/
RUN pip install --no-cache-dir -r /src/requirements.txt
COPY . /src
RUN pip install --no-cache-dir --no-deps /src && rm -r /src \
    && useradd --uid 10001 --create-home toolhub \
    && install -d -o toolhub -g toolhub -m 700 /var/lib/toolhub \
    && install -d -o toolhub -g toolhub /srv/roots /passwords

USER toolhub
ENV TOOLHUB_HOME=/var/lib/toolhub
VOLUME /var/lib/toolhub
EXPOSE 8000
CMD ["toolhub", "serve", "--host", "0.0.0.0", "--port", "8000"]
