# Give one of the two.
targetGroup:
  name: ""
  tags: {}
# Follow the group when it is replaced.
rebind: false
# The Service in front of the application's pods; the release's name unless set.
service: ""
port: 80
