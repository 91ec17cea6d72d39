# The packager's configuration. scripts/build_deploy_app.py adds `application.version`.
application:
  title: RCAF thyroid nodule risk, research use only
  input-formats: [file]
  output-formats: [file]

resources:
  cpu: 2
  gpu: 0
  memory: 4Gi
