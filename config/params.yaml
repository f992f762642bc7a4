# The nodes' parameters, at their defaults. Copy this file, change it, and launch with params_file:=my_params.yaml.
# Each name is also a launch argument, which wins over the file. docs/parameters.md lists the player's too.
/**:
  ros__parameters:
    # Seconds ahead. Each gets its own topics, such as forecast/t180.
    horizons: [0.18, 0.54]
    # default, large (more accurate, for a GPU), rn18, or a folder made by `f2mf train`.
    weights: default
    # auto, cpu, cuda or cuda:N. Only auto ever settles for a CPU.
    device: auto
    # torch, onnx (ONNX Runtime), or auto for the faster for each network.
    backend: auto

    # The nav_msgs/Odometry topic. Empty means /odom, or a bag's only one.
    odom: ""
    # Metres above the road, for a camera whose mounting is not in TF.
    camera_height: 0.0
    # Degrees across the picture, for a camera that has no CameraInfo.
    field_of_view: 0.0

    # Your own segmenter in place of ours: its mono8 topic, or an ONNX file.
    labels: ""
    segmenter: ""
    # The names of its classes, by id. For a topic, a vision_msgs/LabelInfo can give them instead.
    classes: [""]
    # Which of them are road, and which are road users. By default their names decide.
    road_classes: [""]
    moving_classes: [""]
    # The ONNX file's input: its width and height unless it has fixed ones, and (0 to scale - mean) / std.
    input_size: [0, 0]
    input_scale: 1.0
    input_mean: [0.0, 0.0, 0.0]
    input_std: [1.0, 1.0, 1.0]
    bgr: false

    # Also publish optical flow. On a CPU it takes time from the forecasts while somebody subscribes to it.
    flow: false
    # default, flownets, flownetc, or a flow checkpoint: ours or a public FlowNet's.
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
    # How many bits of a 16-bit picture are in use. 0 learns that from the pictures.
    bit_depth: 0
    # header, or arrival for a camera whose stamps are zero, frozen or from another clock.
    stamps: header

    # true for a bag that is played with --clock.
    use_sim_time: false
    # false leaves the nodes unconfigured, for a lifecycle manager.
    autostart: true
