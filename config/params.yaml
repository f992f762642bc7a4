# The nodes' parameters, at their defaults. Copy this file, change it, and launch with params_file:=my_params.yaml.
# Each name is also a launch argument, which wins over the file. docs/ros.md lists the player's parameters too.
/**:
  ros__parameters:
    # Seconds ahead. Each gets its own topics, such as forecast/t180.
    horizons: [0.18, 0.54]
    # The name of shipped weights, or a folder made by `f2mf train`.
    weights: default
    # auto, cpu, cuda or cuda:N. Only auto ever settles for a CPU.
    device: auto
    # torch, onnx (ONNX Runtime), or auto for the faster for each network.
    backend: auto

    # Also publish optical flow. On a CPU it takes time from the forecasts while somebody subscribes to it.
    flow: false
    # default, or a flow checkpoint: ours or a public FlowNet's.
    flow_weights: default
    # Variational refinement of the optical flow.
    refine: true

    # The part of the picture to look at: left, top, right and bottom, from 0 to 1.
    crop: [0.0, 0.0, 1.0, 1.0]
    # A picture that is black where the camera sees the bonnet or the mirror.
    mask: ""
    # Pixels of a lower confidence are published as 255, like those that are masked or cropped away.
    confidence_threshold: 0.0

    # The real encoding, if the camera driver mislabels its bytes.
    encoding: ""
    # How many bits of a 16-bit picture are in use: 10 or 12 for many sensors.
    bit_depth: 16
    # header, or arrival for a camera whose stamps are zero, frozen or from another clock.
    stamps: header

    # true for a bag that is played with --clock.
    use_sim_time: false
    # false leaves the nodes unconfigured, for a lifecycle manager.
    autostart: true
