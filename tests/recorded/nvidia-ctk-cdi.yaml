cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
    - name: "0"
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia0
              major: 195
              fileMode: 420
              permissions: rwm
    - name: "1"
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia1
              major: 195
              minor: 1
              fileMode: 420
              permissions: rwm
    - name: GPU-00000000-0000-0000-0000-000000000000
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia0
              major: 195
              fileMode: 420
              permissions: rwm
    - name: GPU-00000001-0000-0000-0000-000000000000
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia1
              major: 195
              minor: 1
              fileMode: 420
              permissions: rwm
    - name: all
      containerEdits:
        deviceNodes:
            - path: /dev/nvidia0
              major: 195
              fileMode: 420
              permissions: rwm
            - path: /dev/nvidia1
              major: 195
              minor: 1
              fileMode: 420
              permissions: rwm
containerEdits:
    env:
        - NVIDIA_CTK_LIBCUDA_DIR=/usr/lib
        - NVIDIA_VISIBLE_DEVICES=void
    deviceNodes:
        - path: /dev/nvidia-uvm
          major: 510
          fileMode: 420
          permissions: rwm
        - path: /dev/nvidia-uvm-tools
          major: 510
          minor: 1
          fileMode: 420
          permissions: rwm
        - path: /dev/nvidiactl
          major: 195
          minor: 255
          fileMode: 420
          permissions: rwm
    hooks:
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - create-symlinks
            - --link
            - libcuda.so.1::/usr/lib/libcuda.so
            - --link
            - libcuda.so.550.163.01::/usr/lib/libcuda.so.1
            - --link
            - libnvidia-ml.so.550.163.01::/usr/lib/libnvidia-ml.so.1
          env:
            - NVIDIA_CTK_DEBUG=false
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - enable-cuda-compat
            - --host-driver-version=550.163.01
          env:
            - NVIDIA_CTK_DEBUG=false
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - update-ldcache
            - --folder
            - /usr/lib
          env:
            - NVIDIA_CTK_DEBUG=false
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - disable-device-node-modification
          env:
            - NVIDIA_CTK_DEBUG=false
        - hookName: createContainer
          path: /usr/bin/nvidia-cdi-hook
          args:
            - nvidia-cdi-hook
            - update-application-profile
          env:
            - NVIDIA_CTK_DEBUG=false
    mounts:
        - hostPath: /usr/bin/nvidia-smi
          containerPath: /usr/bin/nvidia-smi
          options:
            - ro
            - nosuid
            - nodev
            - rbind
            - rprivate
        - hostPath: /usr/lib/libcuda.so.550.163.01
          containerPath: /usr/lib/libcuda.so.550.163.01
          options:
            - ro
            - nosuid
            - nodev
            - rbind
            - rprivate
        - hostPath: /usr/lib/libnvidia-ml.so.550.163.01
          containerPath: /usr/lib/libnvidia-ml.so.550.163.01
          options:
            - ro
            - nosuid
            - nodev
            - rbind
            - rprivate
