tbwatch:
  image: YOUR-TBWATCH-IMAGE
  logVolume: logs
  sinks: ["stats:http://tbwatch-server:9607"]
  tokenSecret: tbwatch-tokens
