version: 1
handlers:
  cel-policy:
    options:
      paths: [policies]
      skipUnsupported: true
