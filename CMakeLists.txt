cmake_minimum_required(VERSION 3.16)
project(f2mf_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(sensor_msgs REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Features.msg msg/Flow.msg msg/Forecast.msg msg/Objects.msg msg/ObjectState.msg msg/Tensor.msg
  msg/TrackedObject.msg
  DEPENDENCIES builtin_interfaces sensor_msgs std_msgs)

# ament_python_install_package clashes with the message generator, so the modules go beside its output.
ament_get_python_install_dir(python_dir)
set(package_dir ${python_dir}/${PROJECT_NAME})
file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} f2mf_ros/*.py)
foreach(module ${modules})
  get_filename_component(folder ${module} DIRECTORY)
  install(FILES ${module} DESTINATION ${python_dir}/${folder})
endforeach()
install(DIRECTORY config msg weights DESTINATION ${package_dir}/share)
install(DIRECTORY config examples launch DESTINATION share/${PROJECT_NAME} PATTERN "__pycache__" EXCLUDE)

if(DEFINED ENV{VIRTUAL_ENV})
  set(python "$ENV{VIRTUAL_ENV}/bin/python3")
else()
  set(python python3)
endif()

function(add_command name entry destination)
  configure_file(scripts/command.in commands/${name} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/commands/${name} DESTINATION ${destination})
endfunction()

foreach(node camera_node flownet_node forecaster_node perception_node player_node viewer_node)
  add_command(${node} "f2mf_ros.nodes.main ${node}" lib/${PROJECT_NAME})
endforeach()
add_command(f2mf f2mf_ros.cli bin)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
