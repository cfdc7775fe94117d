release: ezflow release
web: ezflow web
worker: ezflow worker
effects: ezflow effects
beat: ezflow beat
