# A tenant that can study a cluster and report to a person. See docs/kinds/elasticsearch.md.
sources:
  cluster:
    kind: elasticsearch
    url: ${CLUSTER_URL}
    allow_private_network: true
  lark:
    kind: lark
    base_url: ${LARK_URL}          # https://open.larksuite.com or https://open.feishu.cn
    app_id: ${LARK_APP_ID}
    app_secret: ${LARK_APP_SECRET}
tenants:
  search-team:
    instructions: >-
      To review sharding, read /_cat/shards?format=json&bytes=b. Report indexes with a shard over 50 GB,
      with several shards that are all under 1 GB, with one shard far larger than the rest, or with unassigned copies.
    tools: [cluster/elasticsearch_query, lark/send_lark_card]
